// Which elements dropout keeps. This follows kernel.DropoutSeed and kernel.Keeps bit for bit.
#pragma once
#include "common.cuh"

DEVICE u64 mix64(u64 z) {
  z += 0x9e3779b97f4a7c15ull;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ z >> 27) * 0x94d049bb133111ebull;
  return z ^ z >> 31;
}

DEVICE u32 mix32(u32 z) {
  z = (z ^ z >> 16) * 0x85ebca6bu;
  z = (z ^ z >> 13) * 0xc2b2ae35u;
  return z ^ z >> 16;
}

DEVICE u64 dropout_seed(const u64* key, u64 salt) { return mix64(mix64(mix64(key[0]) + key[1]) + salt); }

DEVICE bool dropout_keeps(u64 seed, i64 i, u64 threshold) {
  const u64 stream = mix64(seed + (i >> 32));
  return mix32(mix32((u32)i + (u32)stream) ^ (u32)(stream >> 32)) >= threshold;
}

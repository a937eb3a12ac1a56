# Builds $(OUT)/libcuda.so.1 and $(OUT)/vendor.so against the cuda.h in $(CUDA_INCLUDE).
KERNELS := ../../kernels
OBJECTS := $(patsubst $(KERNELS)/%.cu,$(OUT)/%.cu.o,$(wildcard $(KERNELS)/*.cu)) $(OUT)/driver.o $(OUT)/threads.o

# Fibers switch stacks, which the two hardening options would take for an attack.
CXXFLAGS := -std=c++17 -O2 -fPIC -fno-strict-aliasing -fcf-protection=none -U_FORTIFY_SOURCE \
	-Wall -Werror -Wno-unknown-pragmas -Wno-unused-function -Wno-maybe-uninitialized

all: $(OUT)/libcuda.so.1 $(OUT)/vendor.so

$(OUT)/vendor.so: vendor.cc $(OUT)/libcuda.so.1
	$(CXX) $(CXXFLAGS) -isystem $(CUDA_INCLUDE) -shared -Wl,-Bsymbolic -o $@.new $^ -ldl && mv $@.new $@

$(OUT)/libcuda.so.1: $(OBJECTS)
	$(CXX) -shared -Wl,-soname,libcuda.so.1 -o $@.new $^ && mv $@.new $@

$(OUT)/%.cu.o: $(KERNELS)/%.cu $(wildcard $(KERNELS)/*.cuh) family.cc device.h emulator.h Makefile
	$(CXX) $(CXXFLAGS) -fsanitize=alignment -fno-sanitize-recover -DFAMILY='"$<"' -c -o $@ family.cc

$(OUT)/%.o: %.cc emulator.h Makefile
	$(CXX) $(CXXFLAGS) -isystem $(CUDA_INCLUDE) -c -o $@ $<

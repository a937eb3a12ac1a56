// Package released has only tests. They load weight files and resume checkpoints that the release at
// commit 92e1e42 wrote, and compare the results with those that it gave, all through the public API.
//
// Never write the files in testdata with later code. To add a case, copy this package into a checkout of
// that commit, spell groups_test.go in its API, and run there:
//
//	go test ./internal/released -run TestName/case -write
package released

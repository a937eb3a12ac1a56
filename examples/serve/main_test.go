package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/nn/nn/internal/testkit/optest"
)

func TestConcurrentRequests(t *testing.T) {
	h := handler(optest.Must(trained(t.Context())))
	var group sync.WaitGroup
	for _, c := range []struct {
		body, want string
		status     int
	}{
		{`{"points": [[0.5, -2]]}`, `{"quadrants":["lower right"]}`, http.StatusOK},
		{`{"points": [[-1, -1], [-1, 1], [1, 1]]}`, `["lower left","upper left","upper right"]`, http.StatusOK},
		{`{"points": [[1, 1], [1, null]]}`, "point 1", http.StatusBadRequest},
		{`{}`, "no \"points\"", http.StatusBadRequest},
		{strings.Repeat(" ", maxRequestBytes+1), "too large", http.StatusBadRequest},
	} {
		for range 4 {
			group.Go(func() {
				reply := httptest.NewRecorder()
				h.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/predict", strings.NewReader(c.body)))
				if reply.Code != c.status || !strings.Contains(reply.Body.String(), c.want) {
					t.Errorf("%.40s: got %d %s", c.body, reply.Code, reply.Body)
				}
			})
		}
	}
	group.Wait()
}

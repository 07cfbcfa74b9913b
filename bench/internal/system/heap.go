package system

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
)

var heapLine = regexp.MustCompile(`(?m)^# HeapAlloc = (\d+)$`)

// LiveHeap is the bytes of Go heap just after a collection, of a server that was started to be profiled.
func (s *Server) LiveHeap(ctx context.Context) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.heapURL, nil)
	if err != nil {
		return 0, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	line := heapLine.FindSubmatch(page)
	if line == nil {
		return 0, fmt.Errorf("%s answers %s, without the heap's size", s.heapURL, response.Status)
	}
	return strconv.ParseFloat(string(line[1]), 64)
}

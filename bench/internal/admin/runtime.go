package admin

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
)

// Metrics reads several from one page. Each must have a single series.
func (b Broker) Metrics(ctx context.Context, names ...string) ([]float64, error) {
	return b.numbersOf(ctx, "/metrics?topics=false", `(?m)^%s(?:\{.*\})? (\S+)$`, names...)
}

// numbersOf finds one for each name, by a pattern with a place for that.
func (b Broker) numbersOf(ctx context.Context, path, pattern string, names ...string) ([]float64, error) {
	page, err := b.Call(ctx, http.MethodGet, path, "")
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(names))
	for i, name := range names {
		line := regexp.MustCompile(fmt.Sprintf(pattern, name)).FindSubmatch(page)
		if line == nil {
			return nil, fmt.Errorf("%s%s has no %s", b, path, name)
		}
		if values[i], err = strconv.ParseFloat(string(line[1]), 64); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// HeapProfile has a server with --pprof collect its garbage first.
func (b Broker) HeapProfile(ctx context.Context) ([]byte, error) {
	return b.Call(ctx, http.MethodGet, "/debug/pprof/heap?gc=1", "")
}

// LiveBytes is the heap and stacks of a server with --pprof, after the two collections that it takes to empty Go's pools.
func (b Broker) LiveBytes(ctx context.Context) (float64, error) {
	if _, err := b.HeapProfile(ctx); err != nil {
		return 0, err
	}
	sizes, err := b.numbersOf(ctx, "/debug/pprof/heap?gc=1&debug=1", `(?m)^# %s = (\d+)`, "HeapAlloc", "Stack")
	if err != nil {
		return 0, err
	}
	return sizes[0] + sizes[1], nil
}

// MetastoreBytes is what the first member of etcd has in use, old revisions included.
func (b Broker) MetastoreBytes(ctx context.Context) (float64, error) {
	var status struct {
		Members []struct {
			Answers   bool
			UsedBytes float64
		}
	}
	if err := b.Get(ctx, "/varve/metastore", &status); err != nil {
		return 0, err
	}
	if len(status.Members) == 0 || !status.Members[0].Answers {
		return 0, fmt.Errorf("%s cannot tell the size of etcd", b)
	}
	return status.Members[0].UsedBytes, nil
}

// RecordBytes is the size of a backup, which is etcd's current keys and values, uncompressed.
func (b Broker) RecordBytes(ctx context.Context) (float64, error) {
	backup, err := b.Call(ctx, http.MethodPost, "/varve/backup", "")
	return float64(len(backup)), err
}

package harness

import (
	"context"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"time"
)

// StartProfile saves a server's CPU profile of the coming span, which is rounded up to whole seconds.
func StartProfile(ctx context.Context, url string, span time.Duration, path string) (await func() error) {
	saved := make(chan error, 1)
	go func() { saved <- saveProfile(ctx, url, span, path) }()
	return func() error { return <-saved }
}

func saveProfile(ctx context.Context, url string, span time.Duration, path string) error {
	url = fmt.Sprintf("%s?seconds=%.0f", url, math.Ceil(span.Seconds()))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, response.Status)
	}
	profile, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}

package system

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/varve-io/varve/bench/internal/child"
)

// Varve is `varve standalone` with its default settings, but for any flags.
func Varve(binary string, settings PulsarSettings, profiling bool, flags ...string) System {
	return VarveWith(nil, binary, settings, profiling, flags...)
}

// VarveWith is Varve with more variables in its environment.
func VarveWith(variables []string, binary string, settings PulsarSettings, profiling bool, flags ...string) System {
	return System{
		Name: "varve", Title: "Varve", Stores: true, Batched: []Mode{PulsarBatched}, Unbatched: PulsarUnbatched,
		// The bookie flushes its index a second after a write.
		WriteLag: 1500 * time.Millisecond,
		Start: func(ctx context.Context, dir string) (*Server, error) {
			const anyPort = "127.0.0.1:0"
			args := []string{"standalone", "--data-dir", dir, "--pulsar-addr", anyPort, "--http-addr", anyPort, "--grpc-addr", anyPort}
			if profiling {
				args = append(args, "--pprof")
			}
			process, err := child.StartWith(ctx, variables, binary, append(args, flags...)...)
			if err != nil {
				return nil, err
			}
			pulsarURL, httpURL, err := awaitVarve(ctx, process)
			if err != nil {
				process.Kill()
				return nil, err
			}
			server := &Server{Processes: process, Client: pulsarClient{pulsarURL, settings}, PulsarURL: pulsarURL, HTTPURLs: []string{httpURL}}
			if server.grpcAddress, err = process.AwaitLabelled("gRPC"); err != nil {
				return nil, err
			}
			if profiling {
				server.ProfileURL = httpURL + "/debug/pprof/profile"
				server.heapURL = httpURL + "/debug/pprof/heap?gc=1&debug=1"
			}
			return server, nil
		},
	}
}

func awaitVarve(ctx context.Context, process *child.Process) (pulsarURL, httpURL string, err error) {
	if pulsarURL, err = process.AwaitURL("pulsar"); err != nil {
		return "", "", err
	}
	if httpURL, err = process.AwaitURL("http"); err != nil {
		return "", "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, httpURL+"/readyz", nil)
	if err != nil {
		return "", "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", "", err
	}
	if response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the server announced that it is ready, but /readyz answers %s", response.Status)
	}
	return pulsarURL, httpURL, errors.Join(err, response.Body.Close())
}

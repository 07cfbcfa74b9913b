package system

import "context"

// Null is a Pulsar broker that confirms without storing.
func Null(settings PulsarSettings) System {
	return System{
		Name: roleNull, Title: "null broker", Batched: []Mode{PulsarBatched}, Unbatched: PulsarUnbatched,
		Start: func(ctx context.Context, dir string) (*Server, error) {
			process, url, err := startSelf(ctx, roleNull, dir, "pulsar")
			if err != nil {
				return nil, err
			}
			return &Server{Processes: process, Client: pulsarClient{url, settings}, PulsarURL: url}, nil
		},
	}
}

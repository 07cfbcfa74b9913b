package cluster

import (
	"math/rand/v2"
	"net"
	"strconv"
)

// Systems draw outgoing connections' ports from above this range, so none of those can
// take a port while its server restarts.
const firstPort, portCount = 20_000, 12_000

// ports hands out loopback addresses that are free, and none twice.
type ports struct{ next int }

// newPorts starts at random, to keep out of the way of another run.
func newPorts() *ports { return &ports{next: rand.IntN(portCount)} }

func (p *ports) take(count int) (addresses []string, err error) {
	for tried := 0; len(addresses) < count; tried++ {
		p.next = (p.next + 1) % portCount
		address := net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+p.next))
		listener, err := net.Listen("tcp", address)
		if err == nil {
			addresses, err = append(addresses, address), listener.Close()
		}
		if err != nil && tried >= portCount {
			return nil, err
		}
	}
	return addresses, nil
}

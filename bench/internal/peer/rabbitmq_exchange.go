package peer

import (
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/varve-io/varve/bench/internal/system"
)

// RabbitMQServer is RabbitMQ alone, for whoever needs its exchanges.
func RabbitMQServer(cache string) Peer { return rabbitMQ(Options{Cache: cache}) }

// DialRabbitMQ connects to a server that RabbitMQServer has started.
func DialRabbitMQ(server *system.Server) (*amqp.Connection, error) {
	return amqp.Dial("amqp://" + server.Client.(rabbitClient).address)
}

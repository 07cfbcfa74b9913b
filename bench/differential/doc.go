// Package differential checks Varve's bindings against RabbitMQ's exchanges. It is in this module because this one installs RabbitMQ.
package differential

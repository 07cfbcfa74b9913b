# Any flag of `varve standalone` is a key here.
data-dir: /var/lib/varve/standalone

# Beyond loopback it needs authentication; see docs/security.md.
pulsar-addr: 127.0.0.1:6650
http-addr: 127.0.0.1:8080
grpc-addr: 127.0.0.1:6660

# Any flag of `varve broker` is a key here. Give every broker the same.
etcd: a:2379,b:2379,c:2379
pulsar-addr: 0.0.0.0:6650
http-addr: 0.0.0.0:8080
grpc-addr: 0.0.0.0:6660

tls-ca: /etc/varve/members-ca.crt
tls-cert: /etc/varve/member.crt
tls-key: /etc/varve/member.key
auth-token-secret: /etc/varve/secret.key
superusers: root
audit-log: /var/log/varve/audit.log

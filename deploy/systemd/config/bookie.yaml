# Any flag of `varve bookie` is a key here.
etcd: a:2379,b:2379,c:2379
data-dir: /var/lib/varve/bookie
listen-addr: 0.0.0.0:3181
http-addr: 0.0.0.0:8000

tls-ca: /etc/varve/members-ca.crt
tls-cert: /etc/varve/member.crt
tls-key: /etc/varve/member.key

# Any flag of `varve metastore` is a key here.
data-dir: /var/lib/varve/metastore
listen-addr: 0.0.0.0:2379
peer-addr: 0.0.0.0:2380
# The hosts, as `hostname` prints them. For another name, set advertised-peer-addr on each.
members: a:2380,b:2380,c:2380

tls-ca: /etc/varve/members-ca.crt
tls-cert: /etc/varve/member.crt
tls-key: /etc/varve/member.key

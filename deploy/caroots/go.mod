module github.com/varve-io/varve/deploy/caroots

go 1.26.0

require golang.org/x/crypto/x509roots/fallback v0.0.0-20261202032733-168022f7de66

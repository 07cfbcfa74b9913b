apiVersion: v2
name: varve
description: A durable streaming cluster that Apache Pulsar's clients work with
type: application
version: 0.1.0
appVersion: dev
keywords: [pulsar, streaming, queue]

apiVersion: 1
providers:
  - name: Varve
    type: file
    options: {path: /etc/varve}

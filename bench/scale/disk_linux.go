package main

import "syscall"

// readModes are the flags with which the disk's limit is looked for.
var readModes = map[string]int{"through the page cache": 0, "around the page cache": syscall.O_DIRECT}

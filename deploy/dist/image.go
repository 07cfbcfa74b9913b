package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const imageUser = 65532

// imageArchive writes the first stage of deploy/Dockerfile in the form that `docker load` reads. Docker itself would
// need a daemon, and would give other bytes each time. `make test-install-image` checks that the two agree.
func imageArchive(name string, p product, roots []byte) ([]byte, error) {
	data := directory("data")
	data.header.Uid, data.header.Gid = imageUser, imageUser
	var layer bytes.Buffer
	err := writeTar(&layer, p.build.Date, []file{
		data,
		directory("etc"), directory("etc/ssl"), directory("etc/ssl/certs"), regular("etc/ssl/certs/ca-certificates.crt", roots),
		directory("usr"), directory("usr/local"), directory("usr/local/bin"), executable("usr/local/bin/varve", p.binary),
		directory("usr/share"), directory("usr/share/doc"), directory("usr/share/doc/varve"), regular("usr/share/doc/varve/"+noticesName, p.notices),
	})
	if err != nil {
		return nil, err
	}
	type object = map[string]any
	config, err := json.Marshal(object{
		"os": p.platform.os, "architecture": p.platform.arch, "created": p.build.Date,
		"config": object{
			"User": fmt.Sprintf("%d:%[1]d", imageUser), "Entrypoint": []string{"varve"},
			"Env":    []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			"Labels": object{"org.opencontainers.image.version": p.build.Version, "org.opencontainers.image.revision": p.build.Commit},
		},
		"rootfs":  object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer.Bytes()))}},
		"history": []object{{"created": p.build.Date, "created_by": "make dist"}},
	})
	if err != nil {
		return nil, err
	}
	configName := fmt.Sprintf("%x.json", sha256.Sum256(config))
	manifest, err := json.Marshal([]object{{"Config": configName, "RepoTags": imageNames(name, p.build.Version), "Layers": []string{"layer.tar"}}})
	if err != nil {
		return nil, err
	}
	return tarGzip(p.build.Date, []file{regular("manifest.json", manifest), regular(configName, config), regular("layer.tar", layer.Bytes())})
}

// imageNames gives the name, and its repository tagged with the version.
func imageNames(name, version string) []string {
	repository := name
	// A colon before the last slash is that of a registry's port.
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		repository = name[:colon]
	} else {
		name += ":latest"
	}
	return slices.Compact([]string{name, repository + ":" + strings.ReplaceAll(version, "+", "-")})
}

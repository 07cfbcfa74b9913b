package peer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/varve-io/varve/bench/internal/child"
)

const oldestJava = 17

var javaVersionLine = regexp.MustCompile(`version "((\d+)[^"]*)"`)

// artifact is a Maven artifact's group, name and version.
type artifact [3]string

func (a artifact) dependency(more string) string {
	return fmt.Sprintf("<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version>%s</dependency>", a[0], a[1], a[2], more)
}

// javaProgram is run from a directory of jars, which Maven fills.
type javaProgram struct {
	java, jars string
	artifacts  []artifact
	// bills set the versions of the libraries that those need.
	bills []artifact
}

func (p javaProgram) javaVersion(ctx context.Context) (version string, major int, err error) {
	output, err := exec.CommandContext(ctx, p.java, "-version").CombinedOutput()
	if err != nil {
		return "", 0, fmt.Errorf("cannot run %s: %w; name Java with -java", p.java, err)
	}
	line := javaVersionLine.FindStringSubmatch(string(output))
	if line == nil {
		return "", 0, fmt.Errorf("%s does not say which Java it is", p.java)
	}
	if major, err = strconv.Atoi(line[2]); err != nil || major < oldestJava {
		return "", 0, fmt.Errorf("it needs Java %d, and %s is %s", oldestJava, p.java, line[1])
	}
	return line[1], major, nil
}

func (p javaProgram) install(ctx context.Context) error {
	return installOnce(p.jars, func(part string) error {
		var bills, dependencies strings.Builder
		for _, a := range p.bills {
			bills.WriteString(a.dependency("<type>pom</type><scope>import</scope>"))
		}
		for _, a := range p.artifacts {
			dependencies.WriteString(a.dependency(""))
		}
		pom := filepath.Join(part, "pom.xml")
		err := writeLines(pom, "<project><modelVersion>4.0.0</modelVersion>",
			"<groupId>io.varve</groupId><artifactId>peer</artifactId><version>0</version><packaging>pom</packaging>",
			"<dependencyManagement><dependencies>"+bills.String()+"</dependencies></dependencyManagement>",
			"<dependencies>"+dependencies.String()+"</dependencies></project>")
		if err != nil {
			return err
		}
		err = child.Run(ctx, "mvn", "--quiet", "--batch-mode", "--file", pom, "dependency:copy-dependencies", "-DoutputDirectory="+part)
		return errors.Join(err, os.Remove(pom))
	})
}

// arguments have it log warnings to standard error, and keep its temporary files in dir.
func (p javaProgram) arguments(dir string, jvmFlags []string, class string, args ...string) ([]string, error) {
	logging := filepath.Join(dir, "log4j2.properties")
	err := writeLines(logging, "rootLogger=WARN, out", "appender.out.type=Console", "appender.out.name=out", "appender.out.target=SYSTEM_ERR",
		"appender.out.layout.type=PatternLayout", "appender.out.layout.alwaysWriteExceptions=false",
		"appender.out.layout.pattern=%p %c{1} %.-300m%notEmpty{: %ex{short.message}}%n")
	own := []string{"-Dlog4j.configurationFile=" + logging, "-Djava.io.tmpdir=" + dir, "-cp", filepath.Join(p.jars, "*"), class}
	return slices.Concat(jvmFlags, own, args), err
}

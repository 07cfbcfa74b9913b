package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
)

// containerImports are the libraries through which a test could reach a Docker daemon.
var containerImports = map[string]string{
	"github.com/testcontainers/testcontainers-go": "testcontainers",
	"github.com/docker/docker/client":             "client",
}

// containerUsers finds the functions of a package's tests that use such a library, themselves or
// through others. It reads the source because running them to find out would start the containers.
func containerUsers(dir string) (map[string]bool, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	if err != nil {
		return nil, err
	}
	users, callers := map[string]bool{}, map[string][]string{}
	var direct []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		libraries := containerLibrariesOf(file)
		for _, declaration := range file.Decls {
			function, isFunction := declaration.(*ast.FuncDecl)
			if !isFunction {
				continue
			}
			for node := range ast.Preorder(function) {
				switch node := node.(type) {
				case *ast.SelectorExpr:
					if qualifier, ok := node.X.(*ast.Ident); ok && libraries[qualifier.Name] {
						direct = append(direct, function.Name.Name)
					}
				case *ast.Ident:
					callers[node.Name] = append(callers[node.Name], function.Name.Name)
				}
			}
		}
	}
	for pending := direct; len(pending) > 0; pending = pending[1:] {
		if name := pending[0]; !users[name] {
			users[name] = true
			pending = append(pending, callers[name]...)
		}
	}
	return users, nil
}

// containerLibrariesOf returns the names by which a file knows them.
func containerLibrariesOf(file *ast.File) map[string]bool {
	names := map[string]bool{}
	for _, imported := range file.Imports {
		if name, found := containerImports[strings.Trim(imported.Path.Value, `"`)]; found {
			if imported.Name != nil {
				name = imported.Name.Name
			}
			names[name] = true
		}
	}
	return names
}

// Package style_test holds the module's source to the rules that the linter has no check for.
package style_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

func TestConditionsHaveNoSideEffects(t *testing.T) {
	module, checked := os.DirFS("../.."), 0
	err := fs.WalkDir(module, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == ".git", name == "dist", entry.Name() == "node_modules":
			return skip(entry)
		case entry.IsDir(), path.Ext(name) != ".go":
			return nil
		}
		source, err := fs.ReadFile(module, name)
		if err != nil {
			return err
		}
		checked++
		for _, line := range sideEffects(t, name, string(source)) {
			t.Errorf("%s:%d: only a := declaration may come before a condition; put this statement on a line of its own", name, line)
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Fatalf("checked %d files: %v", checked, err)
	}
}

func TestTheCheckAllowsOnlyDeclarations(t *testing.T) {
	for statement, want := range map[string]int{
		"if x := f(); x {}":               0,
		"switch x := f(); x {}":           0,
		"switch x := y.(type) {}":         0,
		"for x = 0; x < 1; x++ {}":        0,
		"if x++; y {}":                    1,
		"if x = f(); y {}":                1,
		"if b.do(); y {}":                 1,
		"if x {} else if x += 1; y {}":    1,
		"switch x = f(); {}":              1,
		"switch x = f(); x.(type) {}":     1,
		"go func() { if c <- 1; y {} }()": 1,
	} {
		source := strings.Join([]string{"package p", "func _() {", statement, "}"}, "\n")
		if got := len(sideEffects(t, "p.go", source)); got != want {
			t.Errorf("%s: %d findings, want %d", statement, got, want)
		}
	}
}

// skip leaves out a folder or a file. In a worktree .git is a file.
func skip(entry fs.DirEntry) error {
	if entry.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// sideEffects returns the lines on which an if or a switch starts with a statement that is no declaration.
func sideEffects(t *testing.T, name, source string) (lines []int) {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		var first ast.Stmt
		switch s := node.(type) {
		case *ast.IfStmt:
			first = s.Init
		case *ast.SwitchStmt:
			first = s.Init
		case *ast.TypeSwitchStmt:
			first = s.Init
		}
		if assignment, ok := first.(*ast.AssignStmt); first != nil && (!ok || assignment.Tok != token.DEFINE) {
			lines = append(lines, files.Position(first.Pos()).Line)
		}
	}
	return lines
}

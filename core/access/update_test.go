package access_test

import (
	"net"
	"testing"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/message"
)

func TestAnUpdateChangesOnlyTheUsersThatItNames(t *testing.T) {
	d, jobs := access.NewDirectory(), message.Queue("jobs")
	if err := d.Replace(access.Config{Users: map[string]access.Account{"ann": {Password: "a"}, "bob": {Password: "b"}, "cy": {Password: "c"}, "dee": {Password: "d"}}}); err != nil {
		t.Fatal(err)
	}
	hash, err := access.HashPassword("member")
	if err != nil {
		t.Fatal(err)
	}
	d.Issue(map[string]access.Pass{"dee": {PasswordHash: hash}}, false)
	ann, bob, cy, dee := d.Lookup("ann"), d.Lookup("bob"), d.Lookup("cy"), d.Lookup("dee")
	change := access.Config{Users: map[string]access.Account{"ann": {Password: "new", Admin: true}, "eve": {Password: "e", Groups: []string{"absent"}}}}
	if err := d.Update(change, []string{"bob"}); err == nil || ann.Admin() || bob.Deleted() {
		t.Fatalf("a refused update has had an effect: %v", err)
	}
	delete(change.Users, "eve")
	if err := d.Update(change, []string{"bob", "dee"}); err != nil {
		t.Fatal(err)
	}
	if d.Lookup("ann") != ann || !ann.Can(access.Read, "/", jobs) || !bob.Deleted() || d.Lookup("bob") != nil || d.Lookup("cy") != cy || cy.Deleted() {
		t.Error("the users are not as the update says")
	}
	if !dee.Deleted() || d.Lookup("dee").Registration() != hash {
		t.Error("the member whom an account was hiding has not taken its place")
	}
	if _, err := d.Login(t.Context(), "ann", "a", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err == nil {
		t.Error("the old password still works")
	}
}

package gateway_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/gateway"
	"github.com/sluicemq/sluice/internal/api"
)

const onlyHTTP = "listen: {http: '127.0.0.1:0', amqp: off, stomp: off, native: off}\n"

// A site is a data folder, and the hub that runs on it.
type site struct {
	*testing.T
	data string
	hub  *gateway.Hub
}

func newSite(t *testing.T, file string) *site {
	s := &site{T: t, data: t.TempDir()}
	s.start(file)
	t.Cleanup(func() { s.must(s.hub.Close()) })
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) parse(file string) *gateway.Config {
	config, err := gateway.Parse("sluice.yaml", []byte(onlyHTTP+file), gateway.Options{Data: s.data})
	s.must(err)
	return config
}

func (s *site) start(file string) {
	var err error
	s.hub, err = gateway.Start(s.Context(), s.parse(file), slog.New(slog.DiscardHandler))
	s.must(err)
}

func (s *site) restart(file string) {
	s.must(s.hub.Close())
	s.start(file)
}

// ask makes a request as USER:PASSWORD or with a token, and returns the answer's token, if any.
func (s *site) ask(login, line, body string, status int, header ...string) string {
	s.Helper()
	method, path, _ := strings.Cut(line, " ")
	r, err := http.NewRequestWithContext(s.Context(), method, "http://"+s.hub.Addrs("http")[0].String()+api.Prefix+path, strings.NewReader(body))
	s.must(err)
	r.Close = true
	r.Header.Set("Authorization", "Bearer "+login)
	if user, password, ok := strings.Cut(login, ":"); ok {
		r.SetBasicAuth(user, password)
	}
	for _, name := range header {
		r.Header.Set(name, "192.0.2.1")
	}
	response, err := http.DefaultClient.Do(r)
	s.must(err)
	defer response.Body.Close()
	var answer struct{ Token, Detail string }
	_ = json.NewDecoder(response.Body).Decode(&answer) // not every answer has a body
	if response.StatusCode != status {
		s.Errorf("%s as %s: got %s %s, want %d", line, login, response.Status, answer.Detail, status)
	}
	return answer.Token
}

const guest = "guest:guest"

func TestGuestLastsUntilAnAdministratorCanLogIn(t *testing.T) {
	s := newSite(t, "")
	s.ask(guest, "PUT /users/shop", `{"password": "p"}`, 201)
	s.ask(guest, "PUT /users/ops", `{"admin": true}`, 201)
	s.ask(guest, "PUT /users/guest", `{"password": "p"}`, 409)
	s.must(s.hub.Reload(s.parse("")))
	s.restart("")
	s.ask(guest, "GET /users", "", 200)

	// Only guest is kept to this machine.
	s.ask(guest, "GET /whoami", "", 401, "X-Forwarded-For")
	s.ask(s.ask(guest, "POST /tokens", "", 201), "GET /whoami", "", 401, "X-Forwarded-For")
	s.ask(s.ask("shop:p", "POST /tokens", "", 201), "GET /whoami", "", 200, "X-Forwarded-For")
	if _, err := gateway.Parse("sluice.yaml", nil, gateway.Options{Data: s.data, Host: "0.0.0.0"}); err != nil {
		t.Errorf("a hub with a user may not serve other machines: %v", err)
	}

	s.ask(guest, "PATCH /users/ops", `{"password": "p"}`, 200)
	s.ask(guest, "GET /whoami", "", 401)
	s.restart("")
	s.ask(guest, "GET /whoami", "", 401)
	s.ask("ops:p", "GET /users", "", 200)
}

func TestTheLastAdministratorWhoCanLogInStays(t *testing.T) {
	s := newSite(t, "")
	s.ask(guest, "PUT /users/ops", `{"password": "p", "admin": true}`, 201)
	s.ask("ops:p", "PUT /users/locked", `{"admin": true}`, 201)
	s.ask("ops:p", "DELETE /users/ops", "", 409)
	s.ask("ops:p", "PATCH /users/ops", `{"admin": false}`, 409)
	s.ask("ops:p", "PATCH /users/ops", `{"password_hash": null}`, 409)
	s.ask("ops:p", "PATCH /users/locked", `{"password": "p"}`, 200)
	s.ask("ops:p", "DELETE /users/ops", "", 200)
}

func TestAnyUserInTheFileEndsGuestForGood(t *testing.T) {
	s := newSite(t, "")
	s.ask(guest, "PUT /users/shop", `{"password": "p"}`, 201)
	s.must(s.hub.Reload(s.parse("users: {till: {password: p}}")))
	s.ask(guest, "GET /whoami", "", 401)
	s.restart("")
	s.ask(guest, "GET /whoami", "", 401)
}

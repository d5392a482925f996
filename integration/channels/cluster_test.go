//go:build interop

package channels

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/integration/hubtest"
)

func TestARegisteredMemberCanUseAnyNode(t *testing.T) {
	cluster := hubtest.StartCluster(t, 3, config)
	// login is a user with its password, or a token.
	post := func(n *hubtest.Node, login, path, body string) (int, string) {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, n.URL("/api/v1"+path), strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Authorization", "Bearer "+login)
		if user, password, basic := strings.Cut(login, ":"); basic {
			request.SetBasicAuth(user, password)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(text)
	}
	expect := func(want int, n *hubtest.Node, login, path, body string) string {
		t.Helper()
		status, text := post(n, login, path, body)
		if status != want {
			t.Fatalf("%s on node %s: got %d, want %d: %s", path, n.Name, status, want, text)
		}
		return text
	}
	const ada = "ada:a long secret"
	expect(200, cluster.Nodes[0], "admin:admin", "/community/register", `{"member": "ada", "password": "a long secret"}`)
	var granted struct{ Token string }
	if err := json.Unmarshal([]byte(expect(201, cluster.Nodes[1], ada, "/tokens", "")), &granted); err != nil {
		t.Fatal(err)
	}
	for _, n := range cluster.Nodes {
		hubtest.Eventually(t, "the token on node "+n.Name, func() bool {
			status, _ := post(n, granted.Token, "/community/status", "")
			return status == 200
		})
		expect(200, n, ada, "/community/create", `{"channel": "`+n.Name+`"}`)
		if users := hubtest.Output(t, n.Command("user", "list", "--server", "http://admin:admin@"+n.Addr("http"))); strings.Count(users, "community") != 1 {
			t.Errorf("the users on node %s:\n%s", n.Name, users)
		}
	}

	var left []*hubtest.Node
	for _, n := range cluster.Nodes {
		if strings.Contains(n.Log(), "community request") && left == nil {
			n.Kill()
			left = cluster.Others(n)
		}
	}
	hubtest.Eventually(t, "another node to take over", func() bool {
		_, text := post(left[0], ada, "/community/status", "")
		return strings.Count(text, `"subscribed"`) == 3
	})
	expect(200, left[0], "admin:admin", "/community/update", `{"as": "ada", "password": "another secret"}`)
	for _, n := range left {
		expect(401, n, granted.Token, "/community/status", "")
		expect(401, n, ada, "/community/status", "")
		expect(200, n, "ada:another secret", "/messages?destination=/topic/sluice.channel.a", "hello")
	}
}

package table_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/internal/table"
	"github.com/sluicemq/sluice/core/journal"
	"github.com/sluicemq/sluice/core/journal/journaltest"
	"github.com/sluicemq/sluice/core/message"
)

type account struct {
	name   string
	active bool
}

var accounts = table.Table[[2]uint64, *account]{Name: "accounts", Key: table.Pair, Value: table.Struct(func(a *account) []table.Field {
	return []table.Field{{Name: "name", Text: &a.name}, {Name: "active", Flag: &a.active}}
})}

func TestARowReadsBackAsItWasSet(t *testing.T) {
	j, want := journaltest.Open(t), account{"\xff not UTF-8", true}
	accounts.Set(j, [2]uint64{1, 2}, &want)
	accounts.Set(j, [2]uint64{3, 4}, &account{})
	accounts.Unset(j, [2]uint64{3, 4})
	all, err := accounts.Load(j)
	if err != nil || len(all) != 1 || *all[[2]uint64{1, 2}] != want {
		t.Fatalf("got %v, %v", all, err)
	}
}

func TestARowThatDoesNotParseIsAnErrorThatNamesIt(t *testing.T) {
	wrongType := string(message.Properties{{Name: "active", Value: message.String("yes")}}.Append(nil))
	for key, value := range map[string]string{"1": "", "1/x": "", "1/2": "\x07garbage", "1/3": wrongType} {
		j := journaltest.Open(t)
		j.Set(accounts.Name, key, value)
		if _, err := accounts.Load(j); err == nil || !strings.Contains(err.Error(), fmt.Sprintf(`%q of the journal's table "accounts"`, key)) {
			t.Errorf("%q: got %v", key, err)
		}
	}
}

func TestABlobMayBeLongerThanARow(t *testing.T) {
	j, blob, data := journaltest.Open(t), table.Blob("list"), bytes.Repeat([]byte("0123456"), journal.MaxItemSize/2)
	j.Begin()
	blob.Save(j, data)
	j.End()
	if got := blob.Load(j).Bytes(); !bytes.Equal(got, data) {
		t.Fatalf("got %d of %d bytes", len(got), len(data))
	}
	blob.Drop(j)
	if in := blob.Load(j); in.Text(1) != "" || in.Err == nil {
		t.Fatal("reading past the end is no error")
	}
}

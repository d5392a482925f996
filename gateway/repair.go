package gateway

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/vhosts"
	"github.com/sluicemq/sluice/gateway/internal/replica"
	"github.com/sluicemq/sluice/gateway/internal/store"
)

// Verify checks a data folder that no hub has open, and changes nothing. It writes
// what it finds to report, and returns an error if that includes damage.
func Verify(dir string, report io.Writer) error {
	wayOut := "restore a backup, or salvage the rest with: sluice repair --data " + dir
	findings, err := store.Verify(dir, func(replicas string, joined bool) ([]store.Finding, error) {
		wayOut = "start the node, and it replaces what is damaged with a copy from the others"
		return replica.Verify(replicas, joined)
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(report, describeFindings(findings))
	if err == nil && store.Damaged(findings) {
		err = fmt.Errorf("%s is damaged; %s", dir, wayOut)
	}
	return err
}

// Repair rebuilds a damaged data folder from its sound records, and keeps the old
// files in a folder inside it. It writes what was lost to report.
func Repair(dir string, report io.Writer) error {
	findings, original, err := store.Repair(dir, vhosts.Repair)
	if err != nil {
		return err
	}
	outcome := "there is nothing to repair\n"
	if original != "" {
		outcome = fmt.Sprintf("repaired %s; the old files are in %s\n", dir, original) +
			"Messages sent in a lost record are gone, and those acknowledged in one are delivered again.\n"
	}
	_, err = io.WriteString(report, describeFindings(findings)+outcome)
	return err
}

func describeFindings(findings []store.Finding) string {
	var text strings.Builder
	for _, f := range findings {
		if f.Host != "" {
			fmt.Fprintf(&text, "virtual host %q: %d sound records\n", f.Host, f.Records)
		} else if len(f.Damage)+len(f.Notes) > 0 {
			fmt.Fprintln(&text, "the list of the cluster's members and journals:")
		}
		for _, line := range slices.Concat(f.Damage, f.Notes) {
			fmt.Fprintf(&text, "  %s\n", line)
		}
	}
	return text.String()
}

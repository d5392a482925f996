// Command bench measures Sluice beside other brokers and prints a Markdown table.
// Every measurement has a freshly started broker with no data, and the machine to
// itself. It reads /proc, so it needs Linux.
//
// To add a workload, write a function that measures one broker, in a file of its
// own, and list it in workloads.go.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sluicemq/sluice/integration/hubtest"
)

var (
	chosen = flag.String("workloads", "default", "comma-separated `names`, \"default\" or \"all\"")
	runs   = flag.Int("runs", 3, "measurements of each broker on each workload")
	scale  = flag.Float64("scale", 1, "multiplies every message count")
	peers  = flag.Bool("peers", true, "measure the other brokers too")
	dir    = flag.String("dir", "dist", "`folder` for the brokers' data, on the disk to be measured")
)

func main() {
	log.SetFlags(0)
	flag.Usage = usage
	flag.Parse()
	hubtest.Patience = 30 * time.Minute
	if err := bench(); err != nil {
		log.Fatal("bench: ", err)
	}
}

func usage() {
	log.Print("Usage: go run ./integration/bench [flags]\n\n")
	flag.PrintDefaults()
	log.Print("\nWorkloads (* runs only when named, or with \"all\"):")
	for _, w := range workloads {
		name := w.name
		if w.long {
			name += " *"
		}
		log.Printf("  %-12s %s", name, w.title)
	}
}

func choose(names string) ([]workload, error) {
	var list []workload
	for name := range strings.SplitSeq(names, ",") {
		before := len(list)
		for _, w := range workloads {
			if name == w.name || name == "all" || name == "default" && !w.long {
				list = append(list, w)
			}
		}
		if len(list) == before {
			return nil, fmt.Errorf("no workload is called %q; -help lists them", name)
		}
	}
	return list, nil
}

func bench() error {
	list, err := choose(*chosen)
	if err != nil {
		return err
	}
	if *runs < 1 || *scale <= 0 || flag.NArg() > 0 {
		return errors.New("-runs and -scale must be positive, and there are no arguments; see -help")
	}
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt, syscall.SIGTERM)
	err = try(interrupt, func(t *trial) {
		hubtest.Binary(t)
		hubtest.Build(t, mqloadPackage)
	})
	if err != nil {
		return err
	}

	var table table
	var failures error
	for _, w := range list {
		err := compare(w, &table, interrupt)
		failures = errors.Join(failures, err)
		if errors.Is(err, errInterrupted) {
			break
		}
	}
	fmt.Printf("%s/%s, %d cores, %s. Median of %d runs (lowest to highest). A ratio above 1 favours Sluice.\n\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), *runs)
	if *scale != 1 {
		fmt.Printf("Message counts are scaled by %g.\n\n", *scale)
	}
	fmt.Print(table.markdown())
	return failures
}

// compare lets the brokers take turns, so that a drift in the machine's speed
// touches all alike. A workload that fails in any run gets no rows.
func compare(w workload, table *table, interrupt <-chan os.Signal) error {
	contenders := []contender{sluice}
	if *peers {
		contenders = slices.Concat(contenders, w.peers)
	}
	results := make([]result, len(contenders))
	for run := range *runs {
		for i, c := range contenders {
			var figures []figure
			err := try(interrupt, func(t *trial) { figures = w.measure(t, c.launch(t)) })
			if err != nil {
				return fmt.Errorf("%s on %s: %w", w.name, c.name, err)
			}
			log.Printf("%s, run %d, %s: %v", w.name, run+1, c.name, figures)
			results[i] = result{broker: c.name, runs: append(results[i].runs, figures)}
		}
	}
	table.add(w.title, results[0], results[1:])
	return nil
}

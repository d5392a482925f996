package admin

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluicemq/sluice/core/access"
	"github.com/sluicemq/sluice/core/broker"
	"github.com/sluicemq/sluice/internal/api"
)

type transactionInput struct {
	InHub
	ID string `path:"id" doc:"Its id, or a prepared transaction's XID."`
}

func (s *Server) registerTransactions(routes huma.API) {
	show(routes, "list-transactions", "/transactions", "List the transactions that hold work, oldest first", func(c *call, in *InHub) ([]api.Transaction, error) {
		all := []api.Transaction{}
		for _, tx := range c.hub.Broker.Transactions() {
			if in.covers(tx.Host) {
				all = append(all, c.shownTransaction(tx))
			}
		}
		return all, c.needHost(in.VHost)
	})
	for action, summary := range map[string]string{"commit": "Commit a prepared transaction", "rollback": "Roll back an open or a prepared transaction"} {
		manage(routes, huma.Operation{OperationID: action + "-transaction", Method: http.MethodPost, Path: "/transactions/{id}/" + action, Summary: summary},
			func(c *call, in *transactionInput) (*struct{}, error) { return nil, s.force(c, in, action) })
	}
}

func transactionID(tx broker.TxStatus) string {
	if tx.XID != "" {
		return "xa-" + hex.EncodeToString([]byte(tx.XID))
	}
	return strconv.FormatUint(tx.ID, 10)
}

func (c *call) shownTransaction(tx broker.TxStatus) api.Transaction {
	shown := api.Transaction{
		ID: transactionID(tx), State: "open", XID: tx.XID, VHost: tx.Host, User: tx.User, Connection: tx.Connection,
		Since: tx.Since, Sends: tx.Sends, Settles: tx.Settles, Messages: []api.TransactionMessage{},
	}
	if tx.XID != "" {
		shown.State = "prepared"
	}
	for _, m := range tx.Messages {
		each := api.TransactionMessage{Action: "receive", Destination: m.Destination.String()}
		if m.Sent {
			each.Action = "send"
		}
		if m.Message == nil {
			each.ID = strconv.FormatUint(m.ID, 10)
		} else if c.user.Can(access.Read, tx.Host, m.Destination) {
			each.MessageID, each.Body = m.Message.ID, strings.ToValidUTF8(string(m.Message.Body), "\uFFFD")
		}
		shown.Messages = append(shown.Messages, each)
	}
	return shown
}

func (s *Server) force(c *call, in *transactionInput, action string) (err error) {
	found := slices.DeleteFunc(c.hub.Broker.Transactions(), func(tx broker.TxStatus) bool {
		return !in.covers(tx.Host) || transactionID(tx) != in.ID && tx.XID != in.ID
	})
	missing := Refuse(http.StatusNotFound, "there is no transaction %.300q; it may have ended", in.ID)
	if len(found) == 0 {
		return missing
	}
	switch tx := found[0]; {
	case len(found) > 1:
		return Refuse(http.StatusConflict, "%d transactions go by that name; give its id and its virtual host", len(found))
	case tx.XID != "" && action == "commit":
		err = c.durably(tx.Host, func(session *broker.Session) error { return session.CommitPrepared(tx.XID) })
	case tx.XID != "":
		err = c.durably(tx.Host, func(session *broker.Session) error { return session.RollbackPrepared(tx.XID) })
	case action == "commit":
		return Refuse(http.StatusConflict, "transaction %s is not prepared, so its client may not have finished it; it can only be rolled back", in.ID)
	case !c.hub.Broker.Abort(tx.ID, "an administrator rolled the transaction back"):
		return missing
	}
	if tx := found[0]; err == nil {
		s.record(c, action, tx.Host, "transaction "+transactionID(tx), fmt.Sprintf("of %s, with %d sends and %d settlements", tx.User, tx.Sends, tx.Settles))
	}
	return err
}

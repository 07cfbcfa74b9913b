package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
)

func (rs routes) offloadRoutes() []route {
	return []route{
		{
			pattern: "PUT " + topicPath + "/offload", needs: service.Administer, audited: true,
			summary: "Offload the ledgers before a message's, or all of them if the id is past the end", answer: persistentOnly(rs.offload), takes: messageID{},
		},
		{
			pattern: "GET " + topicPath + "/offload", needs: service.Look, summary: "Say how far that has got",
			answer: persistentOnly(rs.offloadStatus), gives: offloadStatus{},
		},
	}
}

func (rs routes) offload(c call) (any, error) {
	before, err := c.position()
	if err != nil {
		return nil, err
	}
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) { return nil, t.Offload(*before.LedgerID) })
}

type offloadStatus struct {
	Status    string    `json:"status"`
	LastError string    `json:"lastError"`
	Next      messageID `json:"firstUnoffloadedMessage"`
	// This is not Pulsar's.
	RemainingBytes int64 `json:"remainingBytes"`
}

func (rs routes) offloadStatus(c call) (any, error) {
	return rs.onPlain(c, http.StatusMethodNotAllowed, func(t *service.Topic) (any, error) {
		from, err := t.OffloadStatus()
		status := offloadStatus{Status: "RUNNING", LastError: from.Problem, Next: newMessageID(c.topic, from.Next), RemainingBytes: from.AskedBytes}
		switch {
		case !from.Asked:
			status.Status = "NOT_RUN"
		case from.AskedBytes == 0:
			status.Status = "SUCCESS"
		case from.Problem != "":
			status.Status = "ERROR"
		}
		return status, err
	})
}

package admin

import (
	"net/http"

	"github.com/varve-io/varve/broker/internal/service"
)

func (rs routes) repairRoutes() []route {
	const decommission, rebalance = " /varve/bookies/{bookie}/decommission", " /varve/rebalance"
	changeBalance := func(c call) (any, error) {
		return nil, rs.service.Rebalance(c.Context(), c.who, c.Method == http.MethodDelete)
	}
	return []route{
		{
			pattern: "GET /varve/repair", needs: service.Operate, summary: "Compare every ledger with what the bookies hold", gives: service.RepairStatus{},
			answer: func(c call) (any, error) { return rs.service.RepairStatus(c.Context(), c.who) },
		},
		{
			pattern: "POST /varve/repair/accept-loss/{domain}/{tenant}/{namespace}/{topic}", needs: service.Operate,
			summary: "Let a topic go on without the entries that no bookie has", gives: []service.Gap{},
			answer: func(c call) (any, error) {
				return rs.atOwner(c, c.topic, func() (any, error) { return rs.service.AcceptLoss(c.Context(), c.who, c.topic) })
			},
		},
		{
			pattern: "POST /varve/repair/release", needs: service.Operate, summary: "Let bookies delete the ledgers that a restored etcd does not know",
			answer: func(c call) (any, error) { return nil, rs.service.ReleaseForgotten(c.Context(), c.who) },
		},
		{
			pattern: "POST" + decommission, needs: service.Operate, summary: "Start emptying a bookie", query: "giveUp", gives: service.BookieStatus{},
			answer: func(c call) (any, error) {
				return rs.service.Decommission(c.Context(), c.who, c.PathValue("bookie"), c.flag("giveUp"))
			},
		},
		{
			pattern: "DELETE" + decommission, needs: service.Operate, summary: "Take a bookie back into use", gives: service.BookieStatus{},
			answer: func(c call) (any, error) { return rs.service.Recommission(c.Context(), c.who, c.PathValue("bookie")) },
		},
		{pattern: "POST" + rebalance, needs: service.Operate, summary: "Start evening out the bookies' disks", answer: changeBalance},
		{pattern: "DELETE" + rebalance, needs: service.Operate, summary: "Stop evening out the bookies' disks", answer: changeBalance},
		{
			pattern: "POST /varve/scrub", needs: service.Operate, summary: "Have a bookie, or every one, check all that it holds", query: "bookie", gives: []service.BookieStatus{},
			answer: func(c call) (any, error) { return rs.service.Scrub(c.Context(), c.who, c.URL.Query().Get("bookie")) },
		},
		{
			pattern: "GET /varve/safe-to-stop/{node}", needs: service.Operate, summary: "Find out whether a node or a host may be stopped now", gives: service.StopVerdict{},
			answer: func(c call) (any, error) { return rs.service.SafeToStop(c.Context(), c.who, c.PathValue("node")) },
		},
	}
}

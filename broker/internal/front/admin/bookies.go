package admin

import (
	"cmp"

	"github.com/varve-io/varve/broker/internal/service"
)

// defaultGroup is Pulsar's name for no group.
const defaultGroup = "default"

func (rs routes) bookieRoutes() []route {
	const racks = v2 + "/bookies/racks-info"
	return []route{
		{pattern: "GET " + v2 + "/bookies/all", needs: service.Operate, summary: "List the bookies", answer: rs.listBookies, gives: bookieList{}},
		{pattern: "GET " + racks, needs: service.Operate, summary: "Get the bookies' racks, by group", answer: rs.racks, gives: map[string]map[string]bookieInfo{}},
		{pattern: "GET " + racks + "/{bookie}", needs: service.Operate, summary: "Get a bookie's rack", answer: rs.rack, gives: bookieInfo{}},
		{
			pattern: "POST " + racks + "/{bookie}", needs: service.Operate, summary: "Set a bookie's group, and a rack in place of its own",
			answer: rs.placeBookie, query: "group", takes: bookieInfo{}, audited: true,
		},
		{
			pattern: "DELETE " + racks + "/{bookie}", needs: service.Operate, summary: "Take a bookie out of its group, and back to its own rack",
			answer: func(c call) (any, error) {
				return nil, rs.service.PlaceBookie(c.Context(), c.who, c.PathValue("bookie"), "", "")
			},
		},
	}
}

type bookieList struct {
	Bookies []map[string]string `json:"bookies"`
}

type bookieInfo struct {
	Rack string `json:"rack"`
}

func (rs routes) listBookies(c call) (any, error) {
	all, err := rs.service.Bookies(c.Context(), c.who)
	list := bookieList{[]map[string]string{}}
	for _, bookie := range all {
		list.Bookies = append(list.Bookies, map[string]string{"bookieId": cmp.Or(bookie.Address, bookie.ID)})
	}
	return list, err
}

func (rs routes) racks(c call) (any, error) {
	all, err := rs.service.Bookies(c.Context(), c.who)
	groups := map[string]map[string]bookieInfo{}
	for _, bookie := range all {
		group := cmp.Or(bookie.Group, defaultGroup)
		if groups[group] == nil {
			groups[group] = map[string]bookieInfo{}
		}
		groups[group][cmp.Or(bookie.Address, bookie.ID)] = bookieInfo{bookie.Rack}
	}
	return groups, err
}

func (rs routes) rack(c call) (any, error) {
	bookie, err := rs.service.Bookie(c.Context(), c.who, c.PathValue("bookie"))
	return bookieInfo{bookie.Rack}, err
}

func (rs routes) placeBookie(c call) (any, error) {
	var wanted bookieInfo
	if err := c.decode(&wanted, `empty, or JSON of the form {"rack":"a"}`); err != nil {
		return nil, err
	}
	group := c.URL.Query().Get("group")
	if group == defaultGroup {
		group = ""
	}
	return nil, rs.service.PlaceBookie(c.Context(), c.who, c.PathValue("bookie"), group, wanted.Rack)
}

//go:build chaos && linux

package network

import (
	"errors"
	"fmt"
	"os/exec"
)

func (n *Network) addThrottle(id int, rule Rule) (err error) {
	for i, pair := range rule.pairs() {
		command, device := n.shaper(pair)
		class := fmt.Sprintf("1:%x", id+i)
		err = errors.Join(err, run(command,
			fmt.Sprintf("class add dev %s parent 1: classid %s htb rate %dbps quantum 1514", device, class, rule.BytesPerSecond),
			fmt.Sprintf("qdisc add dev %s parent %s bfifo limit 128k", device, class),
			fmt.Sprintf("filter add dev %s parent 1: protocol ip prio %d u32 match ip src %s match ip dst %s flowid %s", device, id+i, pair[0].IP, pair[1].IP, class),
		))
	}
	return err
}

func (n *Network) removeThrottle(id int, rule Rule) (err error) {
	for i, pair := range rule.pairs() {
		command, device := n.shaper(pair)
		err = errors.Join(err, run(command,
			fmt.Sprintf("filter del dev %s parent 1: prio %d", device, id+i),
			fmt.Sprintf("class del dev %s classid 1:%x", device, id+i),
		))
	}
	return err
}

// shaper is the last device that a pair's packets leave by, since only leaving can be slowed.
func (n *Network) shaper(pair [2]*Host) (tc *exec.Cmd, device string) {
	if pair[1] == n.Clients {
		return pair[0].Command("tc", "-batch", "-"), "eth0"
	}
	return exec.Command("tc", "-batch", "-"), pair[1].link
}

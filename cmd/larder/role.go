package main

import (
	"github.com/spf13/pflag"

	"github.com/larder-cache/larder/server"
)

// addNodeFlags adds the flags of a fleet's server.
func addNodeFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringVar(&config.Role.Node, "node", "", "serve the caches of the node of this `NAME`, if that is not main")
	flags.BoolVar(&config.Role.Promote, "promote", false, "become the node's primary, replacing any other")
	flags.BoolVar(&config.Role.AcceptLoss, "accept-loss", false, "with --promote, discard the rows of caches that this data directory does not hold")
	addDrainFlag(flags, config)
}

// addWorkerFlags adds the flags of a worker.
func addWorkerFlags(flags *pflag.FlagSet, config *server.Config) {
	flags.StringSliceVar(&config.Role.Queues, "queue", nil, "listen on the queue of this `NAME` instead of default; repeat it for several")
	flags.IntVar(&config.Role.Slots, "slots", 0, "read `N` chunks at once; by default one for each core, limited by memory")
	addDrainFlag(flags, config)
}

func addDrainFlag(flags *pflag.FlagSet, config *server.Config) {
	flags.DurationVar(&config.Drain, "drain", server.DefaultDrain, "in a fleet, let work continue for this `DURATION` after SIGTERM")
}

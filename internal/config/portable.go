package config

import (
	"encoding/json"
	"slices"
)

// portable returns an upstream's keys with each variable and file replaced by its content, for the admin API.
func (o Origin) portable(u Upstream, entries []entry) Definition {
	d, pem := Definition{}, map[string]string{"ca": u.CA, "client_cert": u.ClientCert, "client_key": u.ClientKey}
	known := upstreamKeys()
	for _, e := range entries {
		if pem[e.key] != "" {
			d[e.key] = encode(pem[e.key])
		} else if e.key != "type" && slices.Contains(known, e.key) && !slices.Contains(processKeys, e.key) {
			d[e.key] = o.toJSON(e.value)
		}
	}
	u.Tools.addTo(d)
	return d
}

func (o Origin) toJSON(n *node) json.RawMessage {
	switch n.shape {
	case shapeScalar:
		v, _ := o.resolve(n) // any error is already the upstream's Problem
		return encode(v.text)
	case shapeMap:
		block := Definition{}
		for _, e := range n.entries {
			block[e.key] = o.toJSON(e.value)
		}
		return encode(block)
	case shapeList:
		items := make([]json.RawMessage, len(n.items)) // nil is encoded as null
		for i, item := range n.items {
			if item.shape == shapeScalar {
				items[i] = o.toJSON(item)
			}
		}
		return encode(items)
	default:
		return json.RawMessage("null")
	}
}

apiVersion: v2
name: breakwater
description: An MCP gateway that keeps calls working when servers restart, hang or fail.
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"

"""Tools from an MCP server, which is this file run with --serve. It needs the `mcp` extra, and no key."""

import sys


def serve() -> None:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("units")

    @server.tool()
    def to_celsius(fahrenheit: float) -> float:
        """Convert a temperature."""
        return (fahrenheit - 32) * 5 / 9

    server.run()


def main() -> None:
    from notebook_agent import Agent, Approval, ScriptedModel, call
    from notebook_agent.plugins.mcp import mcp_servers

    def approve(approval: Approval) -> bool:
        print(approval.title, approval.preview.text)
        return True

    model = ScriptedModel(
        [
            call("mcp__units__to_celsius", fahrenheit=212),
            lambda request: f"That is {request.messages[-1].text} degrees Celsius.",
        ]
    )
    with Agent(model, approval=approve) as agent:
        agent.use(mcp_servers({"units": {"command": sys.executable, "args": [__file__, "--serve"]}}))
        print(agent.run("What is 212 F in Celsius?").answer)


if __name__ == "__main__":
    serve() if "--serve" in sys.argv else main()

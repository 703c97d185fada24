def test_guidance_that_was_unloaded_or_replaced_stays_so(kernel, server):
    (kernel.folder / "AGENTS.md").write_text("ZEBRA")
    (skill := kernel.folder / "home/.agents/skills/diary").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: diary\ndescription: PRIVATE\n---\nBody")
    server.say("One.", "Two.")
    kernel.run(f"import os; os.environ['HOME'] = {str(kernel.folder / 'home')!r}")
    kernel.run("%agent one")
    assert "ZEBRA" in server.sent() and "PRIVATE" in server.sent()
    kernel.run(
        "from notebook_agent import current_agent\n"
        "from notebook_agent.plugins.skills import skills\n"
        "current_agent().use(skills('.', personal=False)); current_agent().unload('agents_md')"
    )
    kernel.run("%agent two")
    assert "ZEBRA" not in server.sent() and "PRIVATE" not in server.sent()

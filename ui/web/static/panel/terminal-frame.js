// Only draws. The page that holds this frame connects it to a shell.

function openTerminal() {
  const holder = document.querySelector("main");
  const terminal = new Terminal({
    fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
    fontSize: 13,
    minimumContrastRatio: 4.5,
    scrollback: 5000,
    theme: { background: "#161817", foreground: "#e6e8e5" },
  });
  const fitting = new FitAddon.FitAddon();
  terminal.loadAddon(fitting);
  terminal.open(holder);
  fitting.fit();
  new ResizeObserver(() => holder.clientWidth && fitting.fit()).observe(holder);
  // Tab belongs to the shell, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => {
    if (key !== "Escape" || !shiftKey) return true;
    parent.document.getElementById("tab-terminal").focus();
    return false;
  });
  return terminal;
}

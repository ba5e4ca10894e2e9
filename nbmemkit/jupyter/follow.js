// Keeps a live chart moving when the kernel cannot: under a held or busy GIL, after a reload, and after its death.
(id => {
  const config = JSON.parse(document.getElementById("jupyter-config-data")?.textContent || "{}");
  const followed = (window.nbmemkitFollowed ??= new Set());
  if (!config.nbmemkit || followed.has(id)) return;
  followed.add(id);
  const headers = config.token ? { Authorization: `token ${config.token}` } : {};
  let seen, still = 0;
  const look = async () => {
    // Each frame from the kernel is a new element, so the same one for a second means silence.
    const chart = document.querySelector(`[data-nbmemkit="${id}"]`);
    still = chart === seen ? still + 1 : 0;
    seen = chart;
    if (!chart && still > 30) return followed.delete(id);
    if (chart && (still > 2 || "seldom" in chart.dataset)) {
      const response = await fetch(`${config.baseUrl}nbmemkit/recordings/${id}`, { headers }).catch(() => null);
      if (response && !response.ok) return;
      const frame = await response?.json();
      if (frame) chart.replaceChildren(document.createRange().createContextualFragment(frame.html));
      if (frame?.finished) return followed.delete(id);
    }
    setTimeout(look, 330);
  };
  look();
})

const HOUR = 3600e3;

function ago(time) {
  const hours = (Date.now() - Date.parse(time)) / HOUR;
  const [count, unit] = hours < 2 ? [hours * 60, "minute"] : hours < 48 ? [hours, "hour"] : [hours / 24, "day"];
  return new Intl.RelativeTimeFormat("en").format(-Math.round(count), unit);
}

function showAge() {
  const age = document.getElementById("age");
  age.textContent = ` (${ago(age.dataset.asOf)}), written ${ago(age.dataset.written)}`;
  age.classList.toggle("old", Date.now() - Date.parse(age.dataset.asOf) > 26 * HOUR);
  for (const row of document.querySelectorAll("[data-expires]")) {
    row.classList.toggle("expired", Date.parse(row.dataset.expires) <= Date.now());
  }
}

function draw(chart) {
  const { data, layout } = JSON.parse(chart.nextElementSibling.textContent);
  const axis = { automargin: true, gridcolor: "#eef2f7", zerolinecolor: "#cbd5e1" };
  const template = {
    layout: {
      height: 320,
      margin: { l: 50, r: 20, t: 30, b: 40 },
      font: { family: "system-ui, sans-serif", size: 12, color: "#334155" },
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      xaxis: axis,
      yaxis: axis,
    },
  };
  Plotly.newPlot(chart, data, { template, ...layout }, { responsive: true, displayModeBar: false });
}

// A chart is drawn when it first comes near the screen.
const watcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    watcher.unobserve(target);
    draw(target);
  }
}, { rootMargin: "1200px" });
document.querySelectorAll(".chart").forEach((chart) => watcher.observe(chart));

for (const menu of document.querySelectorAll(".choice > label > select")) {
  menu.addEventListener("change", () => {
    const options = menu.closest(".choice").querySelectorAll(":scope > div");
    options.forEach((option, index) => { option.hidden = index !== menu.selectedIndex; });
  });
}

showAge();
setInterval(showAge, 60e3);

// The schedule form: ask for a weekday only when it matters, and offer the browser's time zone.
document.addEventListener("DOMContentLoaded", () => {
  const repeat = document.getElementById("id_repeat");
  if (!repeat) return;
  const showWeekday = () => {
    document.querySelector(".field-weekday").hidden = repeat.value !== "weekly";
  };
  repeat.addEventListener("change", showWeekday);
  showWeekday();

  const zone = document.getElementById("id_time_zone");
  const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const isNew = location.pathname.endsWith("/add/") && !document.querySelector(".errornote");
  if (isNew && zone.value === "UTC" && [...zone.options].some((option) => option.value === own)) {
    zone.value = own;
  }
});

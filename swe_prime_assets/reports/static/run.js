// Puts what the agent saw into a run's page. The templates have escaped it, as they have the rest of the page.
"use strict";

for (const place of document.querySelectorAll("[data-seen]")) place.outerHTML = SEEN[place.dataset.seen];

// Puts a run's conversation into its page. The templates have escaped it, as they have the rest of the page.
"use strict";

for (const place of document.querySelectorAll("[data-part]")) place.outerHTML = CONVERSATION[place.dataset.part];

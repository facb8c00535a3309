// The one script that pages load. Every page works without it.

// First, because it notes each part as the server wrote it, before the others change any.
import "./live.js";
import "./card_forms.js";
import "./inbox.js";
import "./comforts.js";
import "./graph.js";
import "./unsent_forms.js";

// The one script that pages load. Every page works without it.

// live.js comes first: it must record the server's HTML before another script changes it.
import "./live.js";
import "./card_forms.js";
import "./inbox.js";
import "./local_times.js";
import "./controls.js";
import "./graph.js";
import "./unsent_forms.js";

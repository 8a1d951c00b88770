import "./styles/base.css";
import "./styles/parts.css";
import "./styles/table.css";
import "./styles/run.css";
import "./styles/ranks.css";
import "./styles/controls.css";
import "./styles/pictures.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { App } from "./App";
import { queries } from "./api/session";

const root = document.getElementById("root");
if (!root) throw new Error("index.html has no element with the id root");
createRoot(root).render(
  <StrictMode>
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);

import react from "@vitejs/plugin-react";
import { defineConfig } from "vitest/config";

const server = process.env.RINGSIDE_SERVER ?? "http://127.0.0.1:7464";

export default defineConfig({
  plugins: [react()],
  build: {
    // The content security policy refuses data: URLs.
    assetsInlineLimit: 0,
    // One file, so that a page which is open through an upgrade never asks for a part that has gone.
    chunkSizeWarningLimit: 800,
    modulePreload: { polyfill: false },
  },
  // `npm run dev` serves the source in front of a running server.
  server: { proxy: { "/api": { target: server, ws: true }, "/signin": { target: server } } },
  // CI runs these at the lowest priority, where a property test outlasts the default of five seconds.
  test: { include: ["src/**/*.test.ts"], testTimeout: 300_000 },
});

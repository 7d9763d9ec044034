// The types of client.js, which is built from client/typescript.
export * from "footprints-client";

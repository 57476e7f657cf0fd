// The imports of wit/plugin.wit, as ComponentizeJS binds them.
declare module "flumewasm:plugin/host@0.1.0" {
  export type Level = "debug" | "info" | "warn" | "error";
  export type Machine = { name: string; canonicalName: string; address: string };
  export type ZoneSpan = { offset: number; start: bigint; end: bigint };

  export function log(level: Level, message: string): void;
  export function count(name: string, amount: bigint): void;
  export function now(): bigint;
  export function random(length: number): Uint8Array;
  export function thisMachine(): Machine;
  export function zoneAt(zone: string, instant: bigint): ZoneSpan;
}

declare module "flumewasm:runtime/files@0.1.0" {
  export function read(name: string): Uint8Array;
}

declare module "flumewasm:runtime/json@0.1.0" {
  export function select(paths: string[]): Uint32Array;
}

import { expect, test } from "vitest";
import { LeaseClock } from "../../src/lease/lease-clock.ts";
import { ManualClock } from "../support/manual-clock.ts";

const ELECTION_MS = 1000;

/** A member that has been in touch with the leader of term 1 for five seconds. */
function settled(isLeader: boolean) {
  const clock = new ManualClock();
  const time = new LeaseClock(clock, ELECTION_MS);
  const stayInTouch = (term: number, ms: number) => {
    time.noteContact(term, isLeader);
    for (let passed = 0; passed < ms; passed += 100) {
      clock.advance(100);
      time.noteContact(term, isLeader);
    }
  };
  stayInTouch(1, 5000);
  return { clock, time, stayInTouch, reading: () => [time.now(), time.isInGrace] };
}

test("the time between two leaders does not count, and two election timeouts of grace follow", () => {
  const { clock, stayInTouch, reading } = settled(false);
  clock.advance(30_000);
  stayInTouch(2, 2 * ELECTION_MS - 100);
  expect(reading()).toEqual([6900, true]);
  stayInTouch(2, 100);
  expect(reading()).toEqual([7000, false]);
});

test("a hand-over brings no grace, but the next election does", () => {
  const { time, stayInTouch } = settled(false);
  time.noteHandOver(1);
  stayInTouch(2, 0);
  expect(time.isInGrace).toBe(false);
  stayInTouch(3, 0);
  expect(time.isInGrace).toBe(true);
});

test("a leader does not count the time that it was frozen", () => {
  const { clock, stayInTouch, reading } = settled(true);
  clock.advance(30_000);
  stayInTouch(1, 0);
  expect(reading()).toEqual([5000, true]);
});

test("a follower counts the time that it was cut off from a leader who stayed", () => {
  const { clock, stayInTouch, reading } = settled(false);
  clock.advance(30_000);
  stayInTouch(1, 0);
  expect(reading()).toEqual([35_000, false]);
});

//! Tests of real clusters, a module for each topic. They share one binary so that they link once.

mod failover;

//! What generic gRPC tools expect of a node: reflection and the standard health service.

use holdfast_cluster_tests::harness::{Cluster, Node, wait_until};
use tonic::transport::{Channel, Endpoint};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest, server_reflection_response::MessageResponse,
};

use crate::command_line::one_node;

fn channel(node: &Node) -> Channel {
    Endpoint::from_shared(format!("http://{}", node.api)).unwrap().connect_lazy()
}

#[tokio::test]
async fn reflection_lists_the_services() {
    let cluster = one_node();
    let question = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(MessageRequest::ListServices(String::new())),
    };
    let mut reflection = ServerReflectionClient::new(channel(&cluster.nodes()[0]));
    let answers = reflection.server_reflection_info(futures::stream::iter([question])).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap().unwrap().message_response;
    let Some(MessageResponse::ListServicesResponse(list)) = answer else { panic!("{answer:?}") };
    for name in ["holdfast.v1.Messaging", "holdfast.v1.Admin", "holdfast.v1.Cluster"] {
        assert!(list.service.iter().any(|service| service.name == name), "{name}: {list:?}");
    }
}

#[test]
fn the_health_service_follows_the_majority() {
    let (cluster, runtime) = (Cluster::start(), tokio::runtime::Runtime::new().unwrap());
    let node = &cluster.nodes()[0];
    let status = || {
        let check =
            async { HealthClient::new(channel(node)).check(HealthCheckRequest::default()).await };
        runtime.block_on(check).unwrap().into_inner().status()
    };
    wait_until("the node to serve", || status() == ServingStatus::Serving);
    cluster.others(node).into_iter().for_each(Node::kill);
    wait_until("the node to stop serving", || status() == ServingStatus::NotServing);
}

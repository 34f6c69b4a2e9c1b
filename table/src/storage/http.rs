//! The store's client resumes an object whose bytes are cut off, but not a listing or a refusal.
//! Read here, they fail as requests do, and those it tries again.

use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};

const PARTIAL_CONTENT: u16 = 206;

#[derive(Debug)]
pub struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(WholeAnswers(ReqwestConnector::default().connect(options)?)))
    }
}

#[derive(Debug)]
struct WholeAnswers(HttpClient);

#[async_trait::async_trait]
impl HttpService for WholeAnswers {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = self.0.execute(request).await?;
        if response.status() == PARTIAL_CONTENT {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body =
            body.bytes().await.map_err(|cut| HttpError::new(HttpErrorKind::Interrupted, cut))?;
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
